//! Rewrites a command line that clap would misread without a word.

use std::ffi::OsString;

use clap::{Command, CommandFactory};

use crate::args::Arguments;

/// `arguments`, which begin with the program's name, as clap is to read them.
///
/// Hive takes long flags with one dash too. Those get a second, or `-hiveconf` would be `-h` and more letters.
/// Every `--hiveconf` also moves to the front, since clap drops those before a subcommand if there are any after it.
pub fn normalize(arguments: Vec<OsString>) -> Vec<OsString> {
    let mut flags = Vec::new();
    collect_long_flags(&Arguments::command(), &mut flags);
    let mut arguments = arguments.into_iter();
    let mut front = Vec::from_iter(arguments.next());
    let mut rest = Vec::new();
    while let Some(argument) = arguments.next() {
        let argument = with_two_dashes(argument, &flags);
        match argument.to_str().unwrap_or_default() {
            "--" => rest.extend([argument].into_iter().chain(arguments.by_ref())),
            "-e" | "--execute" => rest.extend([argument].into_iter().chain(arguments.next())),
            "--hiveconf" if arguments.len() > 0 => {
                front.extend([argument].into_iter().chain(arguments.next()))
            }
            text if text.starts_with("--hiveconf=") => front.push(argument),
            _ => rest.push(argument),
        }
    }
    front.extend(rest);
    front
}

fn with_two_dashes(argument: OsString, long_flags: &[String]) -> OsString {
    let text = argument.to_string_lossy();
    let name = text.strip_prefix('-').and_then(|flag| flag.split('=').next()).unwrap_or_default();
    // Whatever else starts with `-h` is a mistake, and must not pass for a request for help.
    let is_long = long_flags.iter().any(|flag| flag == name) || (name.len() > 1 && name.starts_with('h'));
    if is_long { [OsString::from("-"), argument].into_iter().collect() } else { argument }
}

fn collect_long_flags(command: &Command, flags: &mut Vec<String>) {
    for flag in command.get_arguments() {
        let names = flag.get_long().into_iter().chain(flag.get_all_aliases().into_iter().flatten());
        flags.extend(names.map(str::to_owned));
    }
    command.get_subcommands().for_each(|subcommand| collect_long_flags(subcommand, flags));
}
