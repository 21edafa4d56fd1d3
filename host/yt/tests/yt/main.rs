//! The client against scripted servers, and the contract that any proxy must meet.

mod contract;
mod defaults;
mod heavy;
mod light;
mod script;
