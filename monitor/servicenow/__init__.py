"""The only package that knows ServiceNow's wire: the client, encoded queries and the read plan."""
