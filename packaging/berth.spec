# packaging/dist defines tree and the berth_ macros. The binary is built and stripped already, perhaps for another machine.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global _binary_payload w6.gzdio
%global _buildhost localhost
%global source_date_epoch_from_changelog 0
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: berth
Version: %{berth_version}
Release: 1
Summary: %{berth_summary}
License: MIT AND BSD-3-Clause AND Apache-2.0
AutoReqProv: no

%description
%{berth_about}

%install
cp -R %{tree}/usr %{buildroot}

%files
%defattr(-, root, root)
/usr/bin/berth
/usr/share/bash-completion/completions/berth
/usr/share/fish/vendor_completions.d/berth.fish
/usr/share/zsh/site-functions/_berth
%doc /usr/share/man/man1/*
%doc /usr/share/doc/berth
