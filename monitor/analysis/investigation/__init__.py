"""What event rows show of a period: its incidents, their causes, and what would have helped."""
