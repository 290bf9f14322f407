//! Schedules: a job at each tick of a cron, enqueued once for the whole fleet.
//!
//! The *book* holds every schedule, and outlasts a wipe. Each schedule's *cursor* says how far it has fired. There is
//! no leader: whichever worker moves the cursor enqueues the job, under a key that names the tick.
//!
//! Start with [`Schedule`], then `cursor.rs` for the rules, `firing.rs` for one schedule's loop, and
//! `declared.rs` for what a deploy does to the book.

mod book;
mod cursor;
mod declared;
mod firing;
mod rows;
mod schedule;
mod scheduler;
mod tick;
mod timetable;

pub use book::{Book, Entry, Origin, Schedules};
pub use cursor::{Cursor, Firing, MISSED_AFTER};
pub use schedule::Schedule;
pub use scheduler::Scheduler;
pub use tick::Tick;
pub use timetable::Timetable;
