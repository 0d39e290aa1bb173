//! Whole jobs, through the release build of the command and the library.
//!
//! They need what `scripts/test` installs, and fail without it.

mod api;
mod binding;
mod commands;
mod devices;
mod doctor;
mod export;
mod harmless;
mod mpi;
mod nccl;
mod oneccl;
mod privacy;
mod screens;
mod stacks;
mod stats;
mod support;
mod torch;
mod vendors;
mod watchdog;
