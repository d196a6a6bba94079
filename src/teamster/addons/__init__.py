"""Built on the public calls alone."""
