//! Stores and formats, in one binary because links are slow.

mod changes;
mod clouds;
mod conformance;
mod damage;
mod disk_cache;
mod errors;
mod extending;
mod faults;
mod fixtures;
mod ids;
mod listing;
mod opening;
mod patterns;
mod real_data;
mod real_servers;
mod requests;
mod separator;
mod server;
mod streams;
mod support;
mod writing;
