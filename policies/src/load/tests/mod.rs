mod composing;
mod faults;
