//! What each release has stored, in `releases/`: this build must open it, and must refuse what a newer one would store.

mod making;
mod newer;
mod opening;
mod place;
