"""One HTML page for runs or a sweep. It only reads their folders, and imports no torch."""
