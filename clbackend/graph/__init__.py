"""From a graph of operators to a bound list of launches."""
