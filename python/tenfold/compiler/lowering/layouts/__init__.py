"""Where each value lies in the slots: the candidates, what they cost, and the choice among them."""
