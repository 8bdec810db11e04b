"""What everything that is stored or sent shares: containers, locks and atomic files."""
