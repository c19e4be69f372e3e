//! `init`, `connect`, `disconnect` and `doctor`, in a home folder of their own.

mod connect;
mod doctor;
mod first_minute;
mod home;
mod init;
mod limits;
