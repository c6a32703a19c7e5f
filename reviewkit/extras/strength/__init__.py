"""Small changes to a reference solution, and which of them no case notices."""
