//! The trace format, and its export for Accel-Sim.

mod accelsim;
mod copies;
mod damage;
mod full_disk;
mod round_trips;
mod sample;
mod storage;
