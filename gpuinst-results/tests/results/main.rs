//! The stored formats of results and dumps, the reports and the printed lines.

mod diffs;
mod dumps;
mod gates;
mod printing;
mod ranges;
mod rankings;
mod ranks;
mod reports;
mod sample;
mod storage;
mod tools;
