//! The stored format, the reports and the printed lines.

mod printing;
mod reports;
mod sample;
mod storage;
