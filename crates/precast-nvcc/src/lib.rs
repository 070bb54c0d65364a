//! Finds and runs nvcc for precast's build scripts.
