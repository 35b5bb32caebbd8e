"""`doctor`: tests all that the monitor relies on, one step at a time, and says how to mend what fails."""
