"""Starting, supervising and ending worker processes. It imports no torch."""
