//! Typed specs, the planner and the operations.
