"""A team server with a client for each kind of principal."""

import shutil

from access_cases import PRINCIPALS, TOKEN
from callback_client import add_member, create_link, get_study_key, sign_in
from planted_ids import PATIENT

from nicheboard.analysis import Study, pack
from nicheboard.analysis.jobs.job import JOBS_DIRECTORY_NAME, Job, generate_job_id
from nicheboard.analysis.jobs.spec import JobSpec
from nicheboard.analysis.jobs.state import JobState
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.study_service import open_team
from nicheboard.dashboard.settings import ServerSettings


class TeamSite:
    """A team server, with a client for each of `PRINCIPALS` and a snapshot of its initial state.

    It serves `planted_study` as "trial", and `other_study` as "other", which the outsider owns.
    """

    def __init__(self, planted_study, other_study, directory):
        self.root = directory / "studies"
        self.study = Study(shutil.copytree(planted_study.directory, self.root / "trial"))
        outsider_study = Study(shutil.copytree(other_study.directory, self.root / "other"))
        add_member(outsider_study, "outsider", "owner")
        for role in ("viewer", "editor", "owner"):
            add_member(self.study, role, role)
        self.team = open_team(self.root)
        self.app = create_app(ServerSettings(folder=self.root, sign_in=True))

        self.clients = {name: self.app.server.test_client() for name in PRINCIPALS}
        for name in self.team.accounts.list_names():
            assert sign_in(self.clients[name], name).status_code == 303
        self.link = self._open_links()
        failed_state = JobState(status="failed", reason=f"{PATIENT} has no row.")
        self.failed_job = self._create_job(failed_state)
        self.queued_job = self._create_job(JobState(brokered=True))

        archive_path = directory / "small.zip"
        pack(other_study, archive_path)
        self._upload_file("archive", archive_path.name, archive_path.read_bytes())
        clinical_csv = self.study.clinical.patients[2:].to_csv()
        self._upload_file("clinical", "newer.csv", clinical_csv.encode())

        self._snapshot_directory = shutil.copytree(self.root, directory / "snapshot")
        self._cookies = {name: dict(client._cookies) for name, client in self.clients.items()}

    def restore_snapshot(self):
        """Reset the files, the team database and the clients' cookies to their initial state."""
        shutil.rmtree(self.root)
        shutil.copytree(self._snapshot_directory, self.root)
        for name, cookies in self._cookies.items():
            self.clients[name]._cookies = dict(cookies)

    def read_state(self):
        """Return what a request can change: studies, jobs, the owner's draft, roles and links."""
        owner_id = self.team.accounts.find_account("owner").id
        file_signatures = {}
        for pattern in ("[!.]*", JOBS_DIRECTORY_NAME, f".uploads/{TOKEN}.{owner_id}"):
            for path in self.root.glob(f"{pattern}/**/*.*"):
                if path.is_file() and "lock" not in path.name:
                    status = path.stat()
                    file_signatures[path] = status.st_size, status.st_mtime_ns
        study_key = get_study_key(self.study)
        roles = self.team.roles.get_study_roles(study_key)
        return file_signatures, roles, self.team.links.list_study_links(study_key)

    def _open_links(self):
        """Open a link in each link holder's client, end two of them, and return the live one."""
        links = {}
        for name in ("link", "revoked", "expired", "snapshot"):
            links[name], href = create_link(self.study, patients=name != "snapshot")
            assert self.clients[name].get(href, follow_redirects=True).status_code == 200
        self.team.links.revoke_link(get_study_key(self.study), links["revoked"].id)
        statement = "UPDATE links SET expires = 1 WHERE id = ?"
        self.team.database.execute_statement(statement, links["expired"].id)
        return links["link"]

    def _create_job(self, state):
        job = Job(self.root / JOBS_DIRECTORY_NAME / generate_job_id())
        spec = JobSpec(title="A job", output_directory=self.study.directory, uid=self.study.uid)
        job.create_directory(spec, state)
        return job

    def _upload_file(self, slot, name, data):
        query = {"name": name, "offset": 0, "size": len(data), "left": len(data)}
        response = self.clients["owner"].put(f"/new/{TOKEN}/{slot}", query_string=query, data=data)
        assert response.status_code == 204
