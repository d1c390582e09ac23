"""The containers of bags. Each gives what is readable, and says what is not."""
