create user if not exists slurm@localhost identified by 'test';
grant all on slurm_acct_db.* to slurm@localhost;
