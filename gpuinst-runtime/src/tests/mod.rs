//! The runtime and the engines against a scripted driver, with real cubins and no GPU.

mod allocations;
mod callers;
mod channels;
mod code_objects;
mod conditionals;
mod endings;
mod findings;
mod footprint;
mod gate;
mod graphs;
mod hooks;
mod mailboxes;
mod modules;
mod nvbit;
mod passes;
mod plans;
mod repeats;
mod results;
mod rig;
mod sampling;
mod selection;
mod streams;
mod traces;
mod tuning;
mod unchanged;
mod verify;
