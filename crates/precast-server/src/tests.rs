//! Whole daemons in this process, proving real 2 KiB PoSts on the CPU.

mod calls;
mod life;
mod pages;
mod rig;
mod tls;
