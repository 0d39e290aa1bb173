//! A run in the formats of other tools.

mod flight_recorder;
mod perfetto;
mod pickle;

pub use flight_recorder::FlightRecorder;
pub use perfetto::write_timeline;
