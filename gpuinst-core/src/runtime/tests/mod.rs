//! The runtime and the native engine against a scripted driver, with real cubins and no GPU.

mod endings;
mod graphs;
mod hooks;
mod modules;
mod results;
mod rig;
mod selection;
mod streams;
mod tuning;
mod unchanged;
