//! The memory that DataFusion's operators share under `skep.memory.limit`.

use std::fmt;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// Operators that can spill share two thirds of the pool equally. Were they let fill it, one that cannot
/// spill and starts late would fail.
#[derive(Debug)]
pub(crate) struct Pool {
    all: GreedyMemoryPool,
    spilling: FairSpillPool,
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self { all: GreedyMemoryPool::new(bytes), spilling: FairSpillPool::new(bytes / 3 * 2) }
    }

    fn share(&self, consumer: &MemoryConsumer) -> Option<&FairSpillPool> {
        consumer.can_spill().then_some(&self.spilling)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.all.fmt(f)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "skep"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.share(consumer).inspect(|share| share.register(consumer));
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.share(consumer).inspect(|share| share.unregister(consumer));
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.share(reservation.consumer()).inspect(|share| share.grow(reservation, bytes));
        self.all.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.share(reservation.consumer()).inspect(|share| share.shrink(reservation, bytes));
        self.all.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let share = self.share(reservation.consumer());
        share.map_or(Ok(()), |share| share.try_grow(reservation, bytes))?;
        self.all.try_grow(reservation, bytes).inspect_err(|_| {
            share.inspect(|share| share.shrink(reservation, bytes));
        })
    }

    fn reserved(&self) -> usize {
        self.all.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.all.memory_limit()
    }
}
