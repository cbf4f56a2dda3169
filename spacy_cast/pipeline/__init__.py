"""The spaCy component and the functions that its config names."""
