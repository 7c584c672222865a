"""Components that rename or delete studies and runs, or report damage to them."""
