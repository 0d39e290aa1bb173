//! Who this process is: its host, its launcher's variables, and its communication settings.

use std::collections::BTreeMap;
use std::{env, fs};

use colltrace_trace::ring::unix_time_at;
use colltrace_trace::{Environment, Launch, Mounts, Process, Settings, secrets, variables};

const KEPT_PREFIXES: &[&str] = &[
    "ASCEND_RT_VISIBLE_DEVICES",
    "CCL_",
    "CNCL_",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_VISIBLE_DEVICES",
    "FI_",
    "GLOO_",
    "HCCL_",
    "HIP_VISIBLE_DEVICES",
    "I_MPI_",
    "MCCL_",
    "MPICH_",
    "MPIR_CVAR_",
    "NCCL_",
    "OMPI_MCA_btl",
    "OMPI_MCA_coll",
    "OMPI_MCA_mtl",
    "OMPI_MCA_pml",
    "PCCL_",
    "RCCL_",
    "TORCH_FR_",
    "TORCH_HCCL_",
    "TORCH_NCCL_",
    "UCX_",
];

/// The environment shares a fixed area of the ring with the call sites.
const MAX_VARIABLES: usize = 128;
const MAX_VARIABLE_BYTES: usize = 256;

pub(crate) fn this_process(
    settings: Settings,
    environment: &Environment,
    started_monotonic: u64,
) -> Process {
    Process {
        script: python_script().unwrap_or_default(),
        volume: Mounts::current().volume_of(&settings.dir).unwrap_or_default(),
        host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
        node: environment
            .text("SLURMD_NODENAME")
            .filter(|it| it.len() <= MAX_VARIABLE_BYTES)
            .unwrap_or_default()
            .into(),
        boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_default()
            .trim()
            .to_owned(),
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        program: env::current_exe().unwrap_or_default().to_string_lossy().into_owned(),
        started_unix: unix_time_at(started_monotonic),
        started_monotonic,
        launch: launch(environment),
        settings,
        environment: communication_variables(environment),
        recorder_version: env!("CARGO_PKG_VERSION").into(),
    }
}

/// The other arguments are not kept, since they may hold secrets.
fn python_script() -> Option<String> {
    let line = fs::read("/proc/self/cmdline").ok()?;
    let line = String::from_utf8_lossy(&line);
    let mut words = line.split('\0');
    let file_name = |path: &str| path.rsplit('/').next().map(str::to_owned);
    file_name(words.next()?).filter(|name| name.starts_with("python"))?;
    let script = match words.find(|&word| !word.starts_with('-') || word == "-m" || word == "-c")? {
        "-m" => words.next(),
        word => Some(word).filter(|word| word.ends_with(".py")),
    };
    file_name(script?).filter(|name| name.len() <= MAX_VARIABLE_BYTES)
}

fn launch(environment: &Environment) -> Launch {
    let text =
        |name: &str| environment.text(name).filter(|value| value.len() <= MAX_VARIABLE_BYTES);
    let found = Launch::rank_and_size(environment);
    let job: Vec<String> = Launch::job_variables()
        .filter_map(|name| Some(format!("{name}={}", text(name)?)))
        .collect();
    Launch {
        rank: found.map(|(rank, _)| rank),
        world_size: found.and_then(|(_, size)| size),
        job: job.join(" "),
        run: text(variables::RUN_ID).unwrap_or_default().into(),
    }
}

fn communication_variables(environment: &Environment) -> BTreeMap<String, String> {
    let is_kept = |name: &str| {
        KEPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || variables::ALL
                .iter()
                .any(|setting| setting.names.contains(&name) && !variables::is_borrowed(name))
    };
    let kept = environment.texts().filter(|(name, _)| is_kept(name));
    kept.map(|(name, value)| (name.to_owned(), secrets::mask(name, value)))
        .filter(|(name, value)| name.len() + value.len() <= MAX_VARIABLE_BYTES)
        .take(MAX_VARIABLES)
        .collect()
}
