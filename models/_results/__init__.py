"""Reading a fit back, and summarising its draws."""
