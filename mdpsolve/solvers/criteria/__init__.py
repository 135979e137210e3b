"""How each optimality criterion is solved and bounded."""
