//! The settings that change what a statement means.

use skep_core::Settings;

/// How to read the parts of HiveQL that a setting decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conventions {
    /// Whether `NULL` sorts as the greatest value, and not as the least.
    pub nulls_are_greatest: bool,
    /// Whether a number in `GROUP BY` is a position, and not a constant.
    pub groups_by_position: bool,
    /// The same for `ORDER BY`.
    pub orders_by_position: bool,
    /// Whether an integer that is cast to a timestamp counts seconds, and not milliseconds.
    pub integers_count_seconds: bool,
}

impl Conventions {
    /// Those that `settings` ask for.
    pub fn of(settings: &Settings) -> Self {
        Self {
            nulls_are_greatest: settings.nulls_last,
            groups_by_position: settings.group_by_position || settings.both_by_position,
            orders_by_position: settings.order_by_position || settings.both_by_position,
            // A script that makes Hive allow the cast expects Hive's milliseconds.
            integers_count_seconds: settings
                .integer_timestamps_in_seconds
                .unwrap_or(settings.strict_timestamp_conversion),
        }
    }
}

impl Default for Conventions {
    fn default() -> Self {
        Self::of(&Settings::default())
    }
}
