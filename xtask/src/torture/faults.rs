//! What is done to the clients and their metastore while they work.

use std::process::{Child, Command};
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use rand::prelude::*;

use super::client::Seat;
use crate::interop::postgres::Postgres;
use crate::process::output;

/// The clients' `hive.txn.timeout`.
pub const TIMEOUT: Duration = Duration::from_secs(1);

/// Each fault but the kill and the long pause comes once in this many kills.
pub const CYCLE: usize = 12;

/// Deals the faults, and counts them.
pub struct Faults<'a> {
    seats: &'a [Seat],
    postgres: Option<&'a Postgres>,
    random: StdRng,
    pub kills: usize,
    /// Those that outlast the timeout.
    pub long_pauses: usize,
    pub short_pauses: usize,
    pub full_disks: usize,
    pub restarts: usize,
}

impl<'a> Faults<'a> {
    pub fn new(seats: &'a [Seat], postgres: Option<&'a Postgres>, random: StdRng) -> Self {
        Self {
            seats,
            postgres,
            random,
            kills: 0,
            long_pauses: 0,
            short_pauses: 0,
            full_disks: 0,
            restarts: 0,
        }
    }

    /// Kills a client if it is running, and then deals the other fault whose turn it is.
    pub fn strike(&mut self) -> Result<()> {
        self.linger(20);
        if !self.any_seat().if_running(|child| Ok(child.kill().and_then(|()| child.wait()).map(drop)?))? {
            return Ok(());
        }
        self.kills += 1;
        match (self.kills % CYCLE, self.postgres) {
            (2, _) => self.pause(TIMEOUT / 4).map(|paused| self.short_pauses += usize::from(paused)),
            (5, _) => self.fill_disk(),
            (11, Some(postgres)) => postgres.restart().map(|()| self.restarts += 1),
            _ => Ok(()),
        }
    }

    /// Pauses a client, if it is running, until the others have aborted its transaction and gone on.
    pub fn pause_past_the_timeout(&mut self) -> Result<()> {
        self.long_pauses += usize::from(self.pause(TIMEOUT * 5 / 2)?);
        Ok(())
    }

    /// Every other time, it waits a little for a client that is in the DDL workload.
    fn any_seat(&mut self) -> &'a Seat {
        let patience = if self.random.random() { TIMEOUT } else { Duration::ZERO };
        let start = Instant::now();
        while start.elapsed() < patience {
            let busy = self.seats.iter().filter(|seat| seat.is_in_ddl.load(SeqCst));
            if let Some(seat) = busy.choose(&mut self.random) {
                self.linger(10);
                return seat;
            }
            sleep(Duration::from_millis(1));
        }
        self.seats.choose(&mut self.random).expect("there is a client")
    }

    fn linger(&mut self, most_milliseconds: u64) {
        sleep(Duration::from_micros(self.random.random_range(0..most_milliseconds * 1000)));
    }

    /// Says whether there was a process to pause.
    fn pause(&mut self, time: Duration) -> Result<bool> {
        self.linger(100);
        self.any_seat().if_running(|child| {
            let signal =
                |name| output(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]));
            signal("STOP")?;
            sleep(time);
            signal("CONT").map(drop)
        })
    }

    /// For a while, no client can write beyond the first bytes of a file.
    fn fill_disk(&mut self) -> Result<()> {
        let bytes = self.random.random_range(0..600).to_string();
        self.limit_files(&bytes)?;
        self.linger(200);
        self.full_disks += 1;
        self.limit_files("unlimited")
    }

    fn limit_files(&self, size: &str) -> Result<()> {
        let limit = |child: &mut Child| {
            output(
                Command::new("prlimit").args([format!("--pid={}", child.id()), format!("--fsize={size}:")]),
            )
            .map(drop)
        };
        self.seats.iter().try_for_each(|seat| seat.if_running(limit).map(drop))
    }
}
