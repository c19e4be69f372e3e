//! Faults of the machine and of Reeve's peers. Each test shows, for the gateway and the proxy, that nothing is lost and
//! nothing let through, and that Reeve recovers once the fault is gone.

mod clients;
mod clock;
mod credentials;
mod database;
mod descriptors;
mod disk;
mod kills;
mod policy;
mod site;
mod stopping;
mod upstreams;
