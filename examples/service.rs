//! A service that opens a shipped file at start-up, and answers from several threads while the file is replaced.
//! It needs the engine alone: `cargo run --example service --no-default-features`

use std::path::Path;
use std::sync::{PoisonError, RwLock};

use lshdb::{Batch, BuildOptions, Builder, Column, Index, Metric, OpenOptions, Query, Result, Rows};

const MODEL: &str = "rgb-1";

/// The part that runs in the build pipeline.
fn ship(path: &Path, colours: &[(&str, [f32; 3])]) -> Result<()> {
    let mut options = BuildOptions::new(Metric::L2);
    options.meta.insert("model".into(), MODEL.into());
    options.force = true;
    let (names, vectors): (Vec<&str>, Vec<[f32; 3]>) = colours.iter().copied().unzip();
    let mut builder = Builder::create(path, 3, &options)?;
    builder.add(Batch::from(Rows::new(vectors.as_flattened(), 3)?).payloads(&[Column::new("name", names)]))?;
    builder.finish().map(drop)
}

struct Service(RwLock<Index>);

impl Service {
    /// Refuses to start on a damaged file, or on one made for another model.
    fn start(path: &Path) -> Result<Self> {
        let mut options = OpenOptions::default();
        options.verify = true;
        options.expect.insert("model".into(), MODEL.into());
        options.open(path).map(RwLock::new).map(Service)
    }

    /// A clone is cheap, so no lock is held during a search or a refresh.
    fn snapshot(&self) -> Index {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn name_of(&self, colour: [f32; 3]) -> Result<String> {
        let found = self.snapshot().search(&colour, &Query::nearest(1).select(["name"]))?;
        Ok(found.payloads.into_iter().flatten().flatten().map(|(_, name)| name.to_string()).collect())
    }

    /// For a timer to call. After an error the old index goes on serving.
    fn follow(&self) -> Result<()> {
        let mut index = self.snapshot();
        if index.refresh()? {
            *self.0.write().unwrap_or_else(PoisonError::into_inner) = index;
        }
        Ok(())
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("colours.lsh");
    let colours = [("red", [255.0, 0.0, 0.0]), ("blue", [0.0, 0.0, 255.0]), ("orange", [255.0, 165.0, 0.0])];
    ship(&path, &colours[..2])?;

    let service = Service::start(&path)?;
    let amber = [255.0, 150.0, 20.0];
    println!("from the first file: {}", service.name_of(amber)?);
    std::thread::scope(|scope| {
        scope.spawn(|| println!("during the change: {:?}", service.name_of(amber)));
        ship(&path, &colours).and_then(|()| service.follow())
    })?;
    println!("from the second file: {}", service.name_of(amber)?);
    Ok(())
}
