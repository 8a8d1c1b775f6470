"""One damped Newton loop, and what surrounds it: starts, conditioning, the tests for no estimate, nuisance parameters."""
