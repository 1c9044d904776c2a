"""What users see: state for the front end, notebook widgets, and static pages and charts."""
