"""Pages, figures and tables of runs or a sweep. This package only reads their folders, and imports no torch."""
