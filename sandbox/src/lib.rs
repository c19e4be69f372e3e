//! Confines a command, so that Reeve is its only way out.
//!
//! A [`Spec`] says what is wanted, and its [`Layout`] what that means on this machine's disk. A [`Backend`] builds a
//! fence with the init inside, and gives back one byte stream to it. All that follows is the same for every backend:
//! the [`Sandbox`] hands connections to the [`Outside`], and a [`Session`] runs a command.

mod backend;
mod calls;
mod carry;
pub mod container;
mod covers;
mod environment;
mod heap;
mod image;
pub mod kubernetes;
mod layout;
mod lease;
mod lent;
pub mod microvm;
pub mod native;
mod program;
mod refusal;
mod scratch;
mod search;
mod session;
mod spec;
mod supervisor;
mod trail;
mod user;
mod view;

pub use backend::{Backend, Protection, with_progress};
pub use calls::Outside;
pub use carry::COPY_TIMEOUT;
pub use heap::trim_heap;
pub use layout::Layout;
pub use lease::may_have_a_writer;
pub use program::BYTES as INIT_PROGRAM;
pub use reeve_init::channel::Stream;
pub use reeve_init::message::{Call, End, Launch, Program, Refused, receive, send};
pub use refusal::Refusal;
pub use session::{Life, Session, attach};
pub use spec::{Guarded, Limits, Secrets, Spec};
pub use supervisor::{Sandbox, request_stop};
pub use trail::places_of;
