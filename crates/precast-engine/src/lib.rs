//! The queue, scheduler, memory budgets and device workers of the precast prover.
