//! The stored formats of results and dumps, the reports and the printed lines.

mod dumps;
mod printing;
mod ranks;
mod reports;
mod sample;
mod storage;
