"""Starting a run from a trained pipeline."""
