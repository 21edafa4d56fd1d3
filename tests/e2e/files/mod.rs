//! `convert`, `read --format`, `bench`, and exports with `layout = files`.

mod bench;
mod convert;
mod export;
mod saved;

use crate::support::Scratch;

const PEOPLE: &str = "id,name,score\n1,Ada,1.5\n2,\"Жан, \"\"J\"\"\",\n3,\"two\nlines\",-2.25\n";
const PEOPLE_AS_JSON: &str = concat!(
    "{\"id\":1,\"name\":\"Ada\",\"score\":1.5}\n",
    "{\"id\":2,\"name\":\"Жан, \\\"J\\\"\",\"score\":null}\n",
    "{\"id\":3,\"name\":\"two\\nlines\",\"score\":-2.25}\n",
);

impl Scratch {
    #[track_caller]
    fn output_of(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.ytferry(arguments).succeeds().stdout).unwrap()
    }

    #[track_caller]
    fn rows_as_json(&self, file: &str) -> String {
        self.output_of(&["convert", file, "-", "--to", "json"])
    }

    fn bytes_of(&self, file: &str) -> Vec<u8> {
        std::fs::read(self.path(file)).unwrap()
    }
}
