//! The approval queue: proposals, drafts, held calls, tool pins and learning.

mod api;
mod boundary;
mod doors;
mod drafts;
mod held;
mod held_traffic;
mod history;
mod learn;
mod office;
mod pins;
mod sandbox;
mod sdks;
mod secrets;
mod sharing;
mod tools;
mod written;
