"""The objects that users hold. Each wires a fitted state to inference and display."""
