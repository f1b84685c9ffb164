"""The parts of `fit`: curves to fit, the search among them, and what the rows determine."""
