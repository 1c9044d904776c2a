"""A watch of a file that another process writes. Its writer has worked out the findings."""

from ..common.files import FilePath
from ..recording.following import FollowedFile
from .session import BaseSession, Fresh
from .targets import Target


class FileTarget(Target):
    def __init__(self, path: FilePath) -> None:
        super().__init__()
        self.file = FollowedFile(path)
        self.file.begin()  # so that a file of another kind is refused at once

    def watches(self, subject: object) -> bool:
        return subject == self.file.path


class FileSession(BaseSession):
    def __init__(self, target: FileTarget) -> None:
        super().__init__(target, target.file.recording)
        self._file = target.file

    def _poll(self, fresh: Fresh) -> bool:
        with self._guard("The file cannot be followed"):
            self._file.update()
        return self._file.is_over
