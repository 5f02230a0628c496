"""Transport maps that make a posterior with curved ridges approximately normal."""
