"""One damped Newton loop, and what surrounds it: starts, conditioning, tests for no estimate, nuisance parameters."""
