"""The one engine that says why rates left their schedule. Every kind of evidence reaches it as `Observations`."""
